//go:build pins

package gorgonia

// Never built: this import only keeps a current genproto in go.mod. The one that Gorgonia asks for
// predates genproto's split into several modules, and clashes with gRPC's in a workspace.
import _ "google.golang.org/genproto/protobuf/field_mask"
