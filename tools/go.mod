module github.com/runnel-ml/runnel/tools

go 1.26.0

require (
	github.com/bufbuild/protocompile v0.14.1
	github.com/mmcloughlin/avo v0.6.0
	google.golang.org/protobuf v1.36.11
)

require golang.org/x/sync v0.8.0 // indirect
