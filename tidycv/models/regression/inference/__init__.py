"""What the training rows of a regression show: robust errors, profiles, influence, and tests of terms."""
