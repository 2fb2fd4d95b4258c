module github.com/runnel-ml/runnel

go 1.26.0

require (
	github.com/x448/float16 v0.8.4
	golang.org/x/sys v0.43.0
)

require github.com/klauspost/cpuid/v2 v2.2.10 // indirect
