"""Where a forecast has gone wrong of late, and where it has never been put to the test."""
