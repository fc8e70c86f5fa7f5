"""Reading and checking the data of a job."""
