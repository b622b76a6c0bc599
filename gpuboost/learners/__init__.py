"""One file a family: a Newton step goes in, and a term and its scores come out."""
