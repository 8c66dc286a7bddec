"""What each command does: the only place where engines meet."""
