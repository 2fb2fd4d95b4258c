module github.com/runnel-ml/runnel/tools

go 1.26.0

require github.com/mmcloughlin/avo v0.6.0
