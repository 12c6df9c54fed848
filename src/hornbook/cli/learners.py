"""`hornbook learners`."""


def learners() -> None:
    """Show what each learner assumes, how it is fitted and what limits it."""
    from hornbook.report.profiles import print_profiles

    print_profiles()
