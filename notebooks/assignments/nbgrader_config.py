"""Settings for nbgrader, which reads this file when it is run in this directory."""

c = get_config()  # noqa: F821
c.CourseDirectory.course_id = "semfeat"
# By default nbgrader skips any output that exists, though its source or a mark has since changed.
c.BaseConverter.force = True
c.Execute.timeout = 300  # seconds a cell: a first run compiles semfeat's fast loops
c.Execute.extra_arguments = [
    "--HistoryManager.hist_file=:memory:",  # as by default
    "--InteractiveShell.colors=nocolor",  # feedback pages would show IPython's escape codes as text
    # nbgrader gives nothing for a test that writes to stderr. A mere warning should cost no marks.
    "--IPKernelApp.exec_lines=import sys; sys.stderr = sys.stdout",
]
