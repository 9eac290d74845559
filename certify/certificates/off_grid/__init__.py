"""`check(method="blasso")`: does BLASSO keep the spikes, and add none, as noise and λ vanish?"""
