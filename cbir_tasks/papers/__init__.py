"""The two papers' claims and tables, and the job that measures them."""
