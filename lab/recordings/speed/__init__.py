"""The engine speed of a recording, from whichever source it has."""
