"""All of paying for features: prices, requests, and what a reading is worth."""
