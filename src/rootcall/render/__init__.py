"""A report as Markdown or as a page. Text from alerts, logs and models stays text in each."""
