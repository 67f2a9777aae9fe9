"""What warpband is compared with: the plain ways to do its work, and libraries where installed."""
