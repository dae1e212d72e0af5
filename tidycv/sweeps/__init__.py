"""Many fits at once, by algebra that gives what refitting gives."""
