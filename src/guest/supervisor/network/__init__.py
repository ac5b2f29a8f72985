"""The sandbox's loopback, which stands in for the hosts that it may reach."""
