version: "2"

linters:
  default: standard
  enable:
    - errorlint
    - misspell
    - revive
    - unconvert
  settings:
    errcheck:
      exclude-functions:
        # It fails only if closing a file that was merely read does.
        - (*github.com/runnel-ml/runnel.Model).Close
        # Results and diagnostics have nowhere else to report to.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
