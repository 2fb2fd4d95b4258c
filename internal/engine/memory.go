package engine

// Bytes returns what the model holds in weights and working memory, as a memory limit counts it.
func (m *Model) Bytes() int64 { return m.env.Memory.Used() }
