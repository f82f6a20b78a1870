# What commit 1512aa5 put on the sample CRDs when it had written 1.8.0 and was asked for 1.7.0.
ec2nodeclasses.karpenter.k8s.aws: 1.8.0 sha256:8edd94b9f052a99aab84b1e196f487f92394f7dff3d537cdcb7590cff4cc14bf
nodeclaims.karpenter.sh: 1.7.0 sha256:60446873a005300e46717a10708e892c5634aaa2b9c4b8a6fc3aa434def7a25e
nodeoverlays.karpenter.sh: 1.7.0 sha256:9548dc3e24548bc2a15927169082e4c9e8c6010b69fc35a1e00c2a2b746909d8
nodepools.karpenter.sh: 1.8.0 sha256:06623f6db99d810d4262c9dc4dec58fe0812a450fce25bd732a47b727d106fca
