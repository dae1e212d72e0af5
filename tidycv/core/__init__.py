"""What all parts share: input to frame, levels, the random stream and the results schema."""
