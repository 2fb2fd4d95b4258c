module github.com/runnel-ml/runnel/tools

go 1.26.0

require (
	github.com/bufbuild/protocompile v0.14.1
	github.com/mmcloughlin/avo v0.6.0
	golang.org/x/exp v0.0.0-20260209203927-2842357ff358
	golang.org/x/tools v0.44.0
	google.golang.org/protobuf v1.36.11
)

require (
	golang.org/x/mod v0.35.0 // indirect
	golang.org/x/sync v0.20.0 // indirect
)
