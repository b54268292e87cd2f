"""Gradle, Maven, Mix and Bundler, whose usual commands are suggested but never chosen.

Their dependencies go to folders in the home, which the sandbox keeps read-only.
"""

from rhizod.app.init._toolchains.project import Project

_USUAL_COMMANDS = {
    "gradlew": "./gradlew test",
    "pom.xml": "mvn test",
    "mix.exs": "mix test",
    "Gemfile": "bundle exec rake test",
}


def suggestion(project: Project) -> str | None:
    if not (file := project.first(*_USUAL_COMMANDS)):
        return None
    return (
        f"No commands are known for a project with {file}. Give them with --setup and --gate, as "
        f"in --gate '{_USUAL_COMMANDS[file]}'."
    )
