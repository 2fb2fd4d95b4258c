package graph

// Unfused is the attribute "unfused" of a node that stands for several: those nodes, as a function
// of its inputs. It is what runs when shapes are not the ones that the fused form handles, so a
// fusion never changes an answer or a refusal. Passes do not see it as a subgraph.
type Unfused struct{ Graph *Graph }
