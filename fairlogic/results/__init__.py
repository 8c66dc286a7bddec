"""What the commands return: plain frozen values, which pickle."""
