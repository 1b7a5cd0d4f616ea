"""The parts of the Archive. Each method imports its workflow when it is called."""
