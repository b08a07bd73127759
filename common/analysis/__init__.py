"""What is asked, and in what order: a function of the plan and the totals alone."""
