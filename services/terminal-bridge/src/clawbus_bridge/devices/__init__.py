"""Voice terminals that connect to us, in the xiaozhi protocol."""
