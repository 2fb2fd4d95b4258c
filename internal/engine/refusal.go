package engine

import "strings"

// refusals gives the reasons why some ops will never be built in, by the beginnings of their names.
var refusals = []struct{ reason, prefixes string }{
	{"it calls Python", "PyFunc EagerPyFunc"},
	{"it writes files", "WriteFile Save MergeV2Checkpoints CreateSummary WriteSummary WriteScalarSummary " +
		"WriteHistogramSummary WriteImageSummary WriteAudioSummary WriteGraphSummary WriteRawProtoSummary"},
	{"it uses the network", "Rpc TryRpc RemoteCall Send Recv _Send _Recv Collective Nccl"},
	{"it holds StableHLO; export again with jax2tf.convert(..., native_serialization=False)", "XlaCallModule"},
}

// refusal returns the reason why an op is not built in, if it is more than not being written yet.
func refusal(op string) string {
	for _, r := range refusals {
		for prefix := range strings.FieldsSeq(r.prefixes) {
			if strings.HasPrefix(op, prefix) {
				return r.reason
			}
		}
	}
	return ""
}
