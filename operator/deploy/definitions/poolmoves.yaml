# Generated from api/ by `UPDATE_CRDS=1 cargo test`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: poolmoves.localpool.dev
spec:
  group: localpool.dev
  names:
    kind: PoolMove
    plural: poolmoves
    singular: poolmove
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.claimNamespace
      name: Namespace
      type: string
    - jsonPath: .spec.volumeMove
      name: VolumeMove
      type: string
    - jsonPath: .spec.stage
      name: Stage
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "Internal: a move that is under way. To cancel one, delete its VolumeMove."
        properties:
          spec:
            description: All that it takes to finish or cancel a move. Only the controller writes it.
            properties:
              cancel:
                description: Why switching or the whole move was last cancelled.
                properties:
                  cause:
                    description: Why.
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
                  then:
                    description: What follows once the pods can use the sources again.
                    enum:
                    - Copy
                    - Wait
                    - Fail
                    type: string
                required:
                - cause
                - then
                type: object
              cancels:
                default: 0
                description: How often switching was cancelled after pods had been stopped.
                minimum: 0.0
                type: integer
              claimNamespace:
                description: The namespace of the claims and of the VolumeMove.
                type: string
              oldPods:
                description: >-
                  The pods that may have seen a PV that named the source. Listed once every PV is
                  replaced.
                items:
                  properties:
                    grace:
                      description: Its termination grace period, in seconds.
                      minimum: 0.0
                      type: integer
                    isReplaced:
                      description: Whether the move stops it, and so expects a replacement.
                      type: boolean
                    name:
                      description: The pod's name.
                      type: string
                    uid:
                      description: The pod's UID.
                      type: string
                  required:
                  - grace
                  - isReplaced
                  - name
                  - uid
                  type: object
                type: array
              progressed:
                description: When the stage began, or the last round was last seen to get further.
                format: date-time
                type: string
              received:
                default: "0"
                description: The bytes that the targets had received by then.
                maxLength: 32
                type: string
              restartPods:
                description: As in the VolumeMove.
                enum:
                - Never
                - Owned
                - Any
                type: string
              savedPods:
                additionalProperties:
                  type: string
                description: Bare pods as JSON by their UID, kept while they are evicted and created again.
                type: object
              savedPvs:
                additionalProperties:
                  type: string
                description: PVs as JSON by their name, kept while they are deleted and created again.
                type: object
              stage:
                description: How far the move has got.
                enum:
                - Copying
                - Switching
                - Committed
                - Cancelling
                type: string
              standInPods:
                description: >-
                  The UIDs of pods that may have started on other files, which lay where a copy
                  was due to go.
                items:
                  type: string
                type: array
              volumeMove:
                description: >-
                  The name of the VolumeMove, whose UID is in this object's name. Empty if it is
                  not known.
                type: string
              volumes:
                description: The volumes, which are all committed together.
                items:
                  properties:
                    snapshot:
                      description: In a rollback, the snapshot that the target is filled from instead.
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
                    source:
                      description: The copy that the volume leaves.
                      properties:
                        name:
                          description: The name of its PoolVolume.
                          type: string
                        node:
                          description: The node that holds it.
                          maxLength: 253
                          type: string
                        volume:
                          description: Its record, as of when the move began.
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
                      - name
                      - node
                      - volume
                      type: object
                    target:
                      description: The copy that is filled from it.
                      properties:
                        name:
                          description: The name of its PoolVolume.
                          type: string
                        node:
                          description: The node that holds it.
                          maxLength: 253
                          type: string
                        volume:
                          description: Its record, as of when the move began.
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
                      - name
                      - node
                      - volume
                      type: object
                  required:
                  - source
                  - target
                  type: object
                type: array
              workloads:
                description: The UIDs of the owners of the claims' pods. Each has one move at a time.
                items:
                  type: string
                type: array
            required:
            - claimNamespace
            - restartPods
            - stage
            - volumeMove
            - volumes
            type: object
        required:
        - spec
        title: PoolMove
        type: object
    served: true
    storage: true
