"""What an audit tested, and where it found the package wrong."""

from collections import Counter

# Margins must agree with the reference to this relative error.
TOLERANCE = 1e-6
# The reference cannot tell a smaller margin from 0.
ZERO = 1e-60


class Findings:
    """The comparisons made on one problem.

    Attributes:
        groups: The rows of the tables that the problem counts in.
        tally: Its verdict and what else is so of it.
        compared: How often each comparison was made.
        faults: A sentence for each disagreement.
        undecided: The report's reason, where it has no verdict.
    """

    def __init__(self):
        self.groups, self.tally, self.compared, self.faults = {}, Counter(), Counter(), []
        self.undecided = None

    def expect(self, name, agrees, detail=""):
        self.compared[name] += 1
        if not agrees:
            self.faults.append(f"{name}: {detail}")

    def expect_close(self, name, found, truth):
        agrees = abs(found - truth) <= TOLERANCE * abs(truth)
        self.expect(name, agrees, f"{found:.9g}, not {truth:.9g}")

    def expect_condition(self, name, condition, margin):
        """Hold a decided condition against its true margin."""
        if condition.holds is not None:
            agrees = condition.holds == (margin > ZERO)
            agrees &= abs(condition.margin - margin) <= TOLERANCE * abs(margin) + ZERO
            self.expect(name, agrees, f"{condition.summary()}; {condition.margin}, not {margin}")
