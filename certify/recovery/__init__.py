"""From data to spikes."""
