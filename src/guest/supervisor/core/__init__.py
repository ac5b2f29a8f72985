"""What every part of the supervisor stands on: its loop, the channel, users and processes."""
