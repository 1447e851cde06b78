"""The replay job: a recording through the pipeline, to result files and a report."""
