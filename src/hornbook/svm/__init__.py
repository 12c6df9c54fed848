"""Support vector machines."""

from hornbook.svm.svc import SVC

__all__ = ["SVC"]
