"""Reading clips, cutting them into frames, and labelled collections of them."""
