"""Runs a job with a scripted runner, and shows nothing."""

from gbnf.jobs.running import open_job


def run_job(rows, prompter, work, path, runner, delimiter=None):
    with open_job(rows, prompter, work, path, print, delimiter) as job:
        job.run(runner, lambda outcome: None)
    return job.tally
