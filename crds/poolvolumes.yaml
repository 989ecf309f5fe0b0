# Generated from api/ by `UPDATE_CRDS=1 cargo test`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: poolvolumes.localpool.dev
spec:
  group: localpool.dev
  names:
    kind: PoolVolume
    plural: poolvolumes
    singular: poolvolume
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .spec.volume.pool
      name: Pool
      type: string
    - jsonPath: .spec.volume.size
      name: Size
      type: string
    - jsonPath: .spec.intent
      name: Intent
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "Internal: one copy of the volume of the PV, or of the snapshot, that its name begins with. Deleting this object deletes no data."
        properties:
          spec:
            description: What the controller asks of the agent for one volume.
            properties:
              despiteOrphans:
                description: |-
                  Lets the intent Create make the volume though an orphan has its claim's name, since that claim
                  was released automatically.
                type: boolean
              erasedFor:
                description: What the agent reads from the API server itself before it erases a snapshot.
                properties:
                  content:
                    description: The VolumeSnapshotContent that is being deleted under the policy Delete.
                    type: string
                  successor:
                    description: The PoolVolume that has the same snapshot on another disk.
                    type: string
                type: object
              evenIfSuperseded:
                description: >-
                  Lets the intent Adopt take a copy that a move has replaced, as a person has
                  asked by name.
                type: boolean
              growthTarget:
                description: >-
                  The size of its latest automatic growth. It is to have that, or its claim's
                  request if larger.
                maxLength: 32
                type: string
              growthThreshold:
                description: "Set while the volume grows by itself: the agent reports when it is fuller than this."
                pattern: ^[1-9][0-9]%$
                x-kubernetes-int-or-string: true
              holdMountsUntil:
                description: Until this time, new mounts wait while the filesystem needs an unmount to grow.
                format: date-time
                type: string
              incoming:
                description: What to fill the copy from, while the intent is Fill.
                properties:
                  bandwidth:
                    description: The most that is copied in a second, before the last round.
                    maxLength: 32
                    type: string
                  from:
                    description: The copy to read.
                    properties:
                      disk:
                        description: The identity of that path.
                        type: string
                      name:
                        description: The name of the copy's PoolVolume.
                        type: string
                      node:
                        description: The node that holds it.
                        maxLength: 253
                        type: string
                      path:
                        description: The configured path that holds it.
                        type: string
                    required:
                    - disk
                    - name
                    - node
                    - path
                    type: object
                  instant:
                    description: >-
                      Asks for one instant of a source that stays in use, and says how long that may
                      pause it.
                    properties:
                      milliseconds:
                        description: "The longest pause: the pool's snapshots.maxPause, or what a liveness probe allows."
                        minimum: 0.0
                        type: integer
                      probeOf:
                        description: The pod whose liveness probe allows less than the pool does.
                        type: string
                      restSeconds:
                        default: 0
                        description: >-
                          How long the pods run between two long pauses, so that their probes get to
                          succeed.
                        minimum: 0.0
                        type: integer
                    required:
                    - milliseconds
                    type: object
                  lastRound:
                    description: Asks for the last round, from a source that is set aside with this token.
                    type: string
                  poolMove:
                    description: >-
                      The name of the PoolMove. Empty for a clone, a snapshot or a claim that is made
                      from one.
                    type: string
                required:
                - from
                type: object
              intent:
                description: What the agent is to do with it.
                enum:
                - Create
                - Adopt
                - Keep
                - Fence
                - Discard
                - Erase
                - Release
                - Fill
                type: string
              node:
                description: The node that holds the volume.
                maxLength: 253
                type: string
              outgoing:
                description: Set while the copy is the source of a move.
                properties:
                  poolMove:
                    description: The name of the PoolMove.
                    type: string
                  step:
                    description: What the agent is to do with this copy meanwhile.
                    enum:
                    - Send
                    - Hold
                    - SetAside
                    - Resume
                    - Retire
                    type: string
                  to:
                    description: The one copy that may read this one.
                    properties:
                      disk:
                        description: The identity of that path.
                        type: string
                      name:
                        description: The name of the copy's PoolVolume.
                        type: string
                      node:
                        description: The node that holds it.
                        maxLength: 253
                        type: string
                      path:
                        description: The configured path that holds it.
                        type: string
                    required:
                    - disk
                    - name
                    - node
                    - path
                    type: object
                required:
                - poolMove
                - step
                - to
                type: object
              poolReclaimPolicy:
                description: >-
                  The pool's reclaim policy when last seen, so that a change to Retain reaches
                  the PV once.
                enum:
                - Delete
                - Retain
                type: string
              readers:
                description: >-
                  The clones, snapshots and restored claims that may read one instant of this
                  copy.
                items:
                  properties:
                    name:
                      description: The name of the PoolVolume that is being filled.
                      type: string
                    node:
                      description: The node that holds it.
                      maxLength: 253
                      type: string
                    pause:
                      description: How long it may pause this copy's pods.
                      properties:
                        milliseconds:
                          description: "The longest pause: the pool's snapshots.maxPause, or what a liveness probe allows."
                          minimum: 0.0
                          type: integer
                        probeOf:
                          description: The pod whose liveness probe allows less than the pool does.
                          type: string
                        restSeconds:
                          default: 0
                          description: >-
                            How long the pods run between two long pauses, so that their probes get to
                            succeed.
                          minimum: 0.0
                          type: integer
                      required:
                      - milliseconds
                      type: object
                  required:
                  - name
                  - node
                  - pause
                  type: object
                type: array
              savedClaim:
                description: The claim as JSON, kept while it is deleted and created again.
                type: string
              savedPods:
                additionalProperties:
                  type: string
                description: Bare pods as JSON by their UID, kept while they are evicted and created again.
                type: object
              volume:
                description: The volume, as the agent records it on the disk.
                properties:
                  access:
                    default:
                      mode: "0777"
                    description: Mode and owner of its root when it was made.
                    properties:
                      gid:
                        description: The owning group. Root if unset.
                        maximum: 2147483647.0
                        minimum: 0.0
                        type: integer
                      mode:
                        default: "0777"
                        description: Permission bits, in octal and in quotes.
                        pattern: ^0?[0-7]{3,4}$
                        x-kubernetes-int-or-string: true
                      uid:
                        description: The owning user. Root if unset.
                        maximum: 2147483647.0
                        minimum: 0.0
                        type: integer
                    type: object
                  backend:
                    description: What holds it.
                    enum:
                    - Directory
                    - Quota
                    - Btrfs
                    - Image
                    type: string
                  claim:
                    description: The claim that it was last bound to.
                    properties:
                      accessModes:
                        description: The claim's access modes.
                        items:
                          type: string
                        type: array
                      annotations:
                        additionalProperties:
                          type: string
                        description: >-
                          The claim's annotations, except those that Kubernetes and localpool write, up
                          to 2Ki in all.
                        type: object
                      ephemeral:
                        description: >-
                          Whether it is a generic ephemeral volume, which is erased without going to the
                          trash.
                        type: boolean
                      labels:
                        additionalProperties:
                          type: string
                        description: The claim's labels.
                        type: object
                      name:
                        description: The claim's name.
                        type: string
                      namespace:
                        description: The claim's namespace.
                        type: string
                      request:
                        description: The claim's request, if localpool has grown the volume past it.
                        maxLength: 32
                        type: string
                      uid:
                        description: The claim's UID.
                        type: string
                    required:
                    - name
                    - namespace
                    - uid
                    type: object
                  directory:
                    description: Its directory, relative to the path. A snapshot has none, and this is its name.
                    type: string
                  disk:
                    description: The identity of that path.
                    type: string
                  fsType:
                    description: The filesystem inside an Image volume. Unset for a raw block volume.
                    enum:
                    - xfs
                    - ext4
                    type: string
                  mountOptions:
                    description: The PV's mount options.
                    items:
                      type: string
                    type: array
                  path:
                    description: The configured path that holds it.
                    type: string
                  pool:
                    description: The pool.
                    type: string
                  pvUid:
                    description: The UID of the PV that was last bound. Only that PV's release deletes the data.
                    type: string
                  size:
                    description: The bytes promised.
                    maxLength: 32
                    type: string
                  snapshot:
                    description: >-
                      Set for a snapshot. The claim is then the one that it was taken of, and the
                      size what it holds.
                    properties:
                      name:
                        description: The name of the VolumeSnapshot that it was taken for, in the claim's namespace.
                        type: string
                      requested:
                        description: >-
                          What that volume's claim asked for. A claim that is made from it must ask for
                          as much.
                        maxLength: 32
                        type: string
                      restoreSize:
                        description: The size of the volume that it was taken of.
                        maxLength: 32
                        type: string
                      taken:
                        description: The instant that it holds, once it is complete.
                        format: date-time
                        type: string
                    required:
                    - name
                    - requested
                    - restoreSize
                    type: object
                  storageClass:
                    description: The PV's class.
                    type: string
                  trashRetention:
                    description: The pool's trashRetention when last seen.
                    pattern: ^([0-9]{1,9}[smhd]){1,4}$
                    x-kubernetes-int-or-string: true
                  volumeType:
                    description: The kind of PV.
                    enum:
                    - csi
                    - local
                    - hostPath
                    type: string
                  volumeTypeFrom:
                    description: Who chose that kind.
                    enum:
                    - claim
                    - class
                    - pool
                    type: string
                required:
                - backend
                - claim
                - directory
                - disk
                - path
                - pool
                - size
                - storageClass
                - volumeType
                - volumeTypeFrom
                type: object
            required:
            - intent
            - node
            - volume
            type: object
          status:
            description: The agent's answer.
            properties:
              degraded:
                description: >-
                  Why pods cannot mount it or write to it, though its data is there and its disk
                  works.
                properties:
                  message:
                    description: The object, the numbers and the fix.
                    type: string
                  reason:
                    description: The cause, as one word.
                    maxLength: 64
                    type: string
                required:
                - message
                - reason
                type: object
              fault:
                description: >-
                  Why it is refused, unavailable or not fit for use, or why the intent was not
                  carried out.
                properties:
                  message:
                    description: The object, the numbers and the fix.
                    type: string
                  reason:
                    description: The cause, as one word.
                    maxLength: 64
                    type: string
                required:
                - message
                - reason
                type: object
              fill:
                description: "While the phase is Filling: how far that has got."
                properties:
                  caughtUp:
                    description: >-
                      Whether the latest round succeeded, and was short or no shorter than the one
                      before.
                    type: boolean
                  complete:
                    description: >-
                      The token of the last round, or the time of the instant, once that is verified
                      and synced.
                    type: string
                  copied:
                    description: The bytes of the source's files that the copy has.
                    maxLength: 32
                    type: string
                  received:
                    description: >-
                      What has been sent and compared in all rounds. It rises while a round gets
                      further.
                    maxLength: 32
                    type: string
                  total:
                    description: The bytes of the source's files, as of the latest round.
                    maxLength: 32
                    type: string
                required:
                - caughtUp
                - copied
                - received
                - total
                type: object
              fullPercent:
                description: "While it is full: the most that `df` has shown as used since it became so."
                minimum: 0.0
                type: integer
              growth:
                description: Why that is below the size asked for.
                properties:
                  fault:
                    description: >-
                      Why growing was refused or failed. If unset, the filesystem waits to be
                      unmounted.
                    properties:
                      message:
                        description: The object, the numbers and the fix.
                        type: string
                      reason:
                        description: The cause, as one word.
                        maxLength: 64
                        type: string
                    required:
                    - message
                    - reason
                    type: object
                  storage:
                    description: The size that the storage has reached, which is what stays promised.
                    maxLength: 32
                    type: string
                  target:
                    description: The size that was asked for.
                    maxLength: 32
                    type: string
                required:
                - storage
                - target
                type: object
              observedGeneration:
                description: |-
                  The generation of the spec that this status answers. It may lag while the intent is Keep and
                  the answer is the same.
                format: int64
                type: integer
              overSize:
                description: What a Directory volume holds, while that is more than its size.
                maxLength: 32
                type: string
              overThreshold:
                description: "While a reading at its present size is above the growth threshold: about how full it is, in percent."
                minimum: 0.0
                type: integer
              phase:
                description: How the volume is.
                enum:
                - Refused
                - Ready
                - Fenced
                - Used
                - Unavailable
                - Done
                - Filling
                - SetAside
                type: string
              setAside:
                description: "While the phase is SetAside: a token that is new each time that the copy is set aside."
                type: string
              size:
                description: The size that pods see.
                maxLength: 32
                type: string
            required:
            - observedGeneration
            - phase
            - size
            type: object
        required:
        - spec
        title: PoolVolume
        type: object
    served: true
    storage: true
    subresources:
      status: {}
