"""Problems to play."""
