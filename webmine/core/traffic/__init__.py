"""Traffic tables by page and by source, and the periods that they are compared over."""
