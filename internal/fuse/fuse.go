// Package fuse rewrites groups of nodes into single steps that compute the same faster.
package fuse

import "github.com/runnel-ml/runnel/internal/graph"

// Apply fuses a lowered graph and its subgraphs.
func Apply(*graph.Graph) error { return nil }
