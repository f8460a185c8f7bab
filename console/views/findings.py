"""Prints the findings of `doctor` or `test-alert` as they arrive."""

from collections.abc import AsyncIterator

from console.terminal import print_json, say
from workers.doctor.finding import Finding

_STYLES = {"ok": None, "warning": "yellow", "failed": "red"}


async def show_findings(findings: AsyncIterator[Finding], as_json: bool) -> bool:
    """Returns whether none of them is a failure."""
    found = []
    async for finding in findings:
        found.append(finding)
        if not as_json:
            remedy = f"\n{'':<22}{finding.remedy}" if finding.remedy else ""
            line = f"{finding.outcome:<8} {finding.check:<12} {finding.detail}{remedy}"
            say(line, _STYLES[finding.outcome])
    healthy = all(finding.outcome != "failed" for finding in found)
    if as_json:
        print_json({"ok": healthy, "findings": found})
    return healthy
