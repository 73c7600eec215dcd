"""Services to compare with. They import nothing of Driftline, since one has an environment of its own."""
