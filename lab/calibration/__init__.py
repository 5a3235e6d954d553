"""Finding IVMD's number of modes, starting centres and penalty from recordings."""
