"""Trail mining: a Markov chain of a site's sessions, the search for its likely trails, and next-page prediction."""
