# Generated from api/ by `UPDATE_CRDS=1 cargo test`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: poolnodes.localpool.dev
spec:
  group: localpool.dev
  names:
    kind: PoolNode
    plural: poolnodes
    singular: poolnode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.version
      name: Agent
      type: string
    - jsonPath: .spec.slots
      name: Slots
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "Internal: the paths asked of the node of the same name, and what its agent found."
        properties:
          spec:
            description: What the controller asks of a node.
            properties:
              commands:
                description: A person's commands, added by kubectl-localpool and dropped when they expire.
                items:
                  properties:
                    action:
                      description: What to do.
                      enum:
                      - Accept
                      - Purge
                      type: string
                    disk:
                      description: The identity that the agent expects at the path. The command is for no other.
                      type: string
                    expires:
                      description: After this it is not carried out, so that a restored etcd cannot replay it.
                      format: date-time
                      type: string
                    id:
                      description: Unique, and repeated in the answer.
                      type: string
                    path:
                      description: The directory on the node.
                      type: string
                    volume:
                      description: The stray to purge.
                      type: string
                  required:
                  - action
                  - disk
                  - expires
                  - id
                  - path
                  type: object
                type: array
              knownDisks:
                description: >-
                  The identities that the node's volumes expect. The agent never stamps these
                  paths anew.
                items:
                  properties:
                    disk:
                      description: The identity that it had when a volume was made there.
                      type: string
                    path:
                      description: The directory on the node.
                      type: string
                  required:
                  - disk
                  - path
                  type: object
                type: array
              paths:
                description: The node's paths, once for each pool that has them.
                items:
                  description: A path of a NodePathConfig, with what the agent needs to know of its pool.
                  properties:
                    backend:
                      description: The pool's backend.
                      enum:
                      - Directory
                      - Quota
                      - Btrfs
                      - Image
                      type: string
                    capacity:
                      description: As in the config.
                      maxLength: 32
                      type: string
                    config:
                      description: The NodePathConfig that these settings come from.
                      type: string
                    cordon:
                      description: Whether the config has cordon or evacuate.
                      type: boolean
                    overcommitPercent:
                      description: The pool's overcommitPercent.
                      minimum: 0.0
                      type: integer
                    path:
                      description: The directory on the node.
                      type: string
                    pool:
                      description: The pool.
                      type: string
                    requireMountPoint:
                      description: As in the config.
                      type: boolean
                    reserved:
                      description: As in the config.
                      maxLength: 32
                      type: string
                  required:
                  - backend
                  - config
                  - cordon
                  - overcommitPercent
                  - path
                  - pool
                  - requireMountPoint
                  type: object
                type: array
              repairs:
                description: >-
                  A person's requests to mend damaged files. They are answered and dropped as
                  commands are.
                items:
                  description: >-
                    Writes localpool's own files anew where they are damaged or missing. It changes
                    no data.
                  properties:
                    directories:
                      description: >-
                        Directories of the path that have no record and are to get one, whatever their
                        names.
                      items:
                        type: string
                      type: array
                    expires:
                      description: After this it is not carried out, so that a restored etcd cannot replay it.
                      format: date-time
                      type: string
                    id:
                      description: Unique, and repeated in the answer.
                      type: string
                    namespace:
                      description: If set, only the records of this namespace's claims are mended.
                      type: string
                    path:
                      description: >-
                        The path whose identity and records are mended. The node's list of paths always
                        is.
                      type: string
                  required:
                  - expires
                  - id
                  type: object
                type: array
              slots:
                description: How many volumes the node takes. Unlimited if unset.
                minimum: 0.0
                type: integer
            type: object
          status:
            description: >-
              What the agent found. It is written when something changes materially, not on a
              timer.
            properties:
              answers:
                description: The outcome of each finished command and repair in the spec.
                items:
                  properties:
                    id:
                      description: The command's id.
                      type: string
                    refusal:
                      description: Why it was not carried out.
                      type: string
                  required:
                  - id
                  type: object
                type: array
              fault:
                description: What is wrong with the agent's own list of paths.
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
              filesystems:
                description: The filesystems under those paths.
                items:
                  properties:
                    holdsKubelet:
                      description: Whether kubelet's directory is on it.
                      type: boolean
                    id:
                      description: The same for all paths that share free space.
                      type: string
                    total:
                      description: Its size.
                      maxLength: 32
                      type: string
                    usable:
                      description: |-
                        Free bytes, plus those that volumes have written within their promise. Making, filling or
                        deleting a volume leaves it unchanged; other users of the disk lower it.
                      maxLength: 32
                      type: string
                  required:
                  - holdsKubelet
                  - id
                  - total
                  - usable
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                type: integer
              paths:
                description: Every path that is asked for or holds volumes.
                items:
                  properties:
                    disk:
                      description: The identity that the agent expects there.
                      type: string
                    fault:
                      description: Why nothing is created, mounted or deleted there.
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
                    filesystem:
                      description: The id of its entry in filesystems.
                      type: string
                    path:
                      description: The directory on the node.
                      type: string
                    pools:
                      description: The pools that have the path or volumes on it.
                      items:
                        properties:
                          fault:
                            description: Why the path takes no new volumes of this pool.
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
                          pool:
                            description: The pool.
                            type: string
                          used:
                            description: What its volumes take on the path, as last measured.
                            maxLength: 32
                            type: string
                        required:
                        - pool
                        - used
                        type: object
                      type: array
                    unreadable:
                      description: Records that are damaged or from a later release, each with the cause.
                      items:
                        type: string
                      type: array
                    unrecorded:
                      description: "Directories and files in the path that no record accounts for: at most 64."
                      items:
                        type: string
                      type: array
                  required:
                  - path
                  type: object
                type: array
              snapshots:
                description: "Snapshots on the disks that have no PoolVolume: at most 256."
                items:
                  properties:
                    expires:
                      description: When trash is erased.
                      format: date-time
                      type: string
                    kind:
                      description: How it came to have no PoolVolume.
                      enum:
                      - Orphan
                      - Released
                      - Trash
                      type: string
                    name:
                      description: The name that its PoolVolume had.
                      type: string
                    supersededBy:
                      description: The copy that a move has filled from this one, and which may have newer data.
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
                    volume:
                      description: Its record on the disk.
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
                  - kind
                  - name
                  - volume
                  type: object
                type: array
              strays:
                description: "Volumes on the disks that have no PoolVolume: at most 256, orphans first."
                items:
                  properties:
                    expires:
                      description: When trash is erased.
                      format: date-time
                      type: string
                    kind:
                      description: How it came to have no PoolVolume.
                      enum:
                      - Orphan
                      - Released
                      - Trash
                      type: string
                    name:
                      description: The name that its PoolVolume had.
                      type: string
                    supersededBy:
                      description: The copy that a move has filled from this one, and which may have newer data.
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
                    volume:
                      description: Its record on the disk.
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
                  - kind
                  - name
                  - volume
                  type: object
                type: array
              transfer:
                description: How other agents reach this one. Unset for an agent that cannot copy volumes.
                properties:
                  address:
                    description: The IP address and port on which the agent serves copies to other agents.
                    type: string
                  publicKey:
                    description: The public half of the key that the agent made when it started, in Base64.
                    type: string
                required:
                - address
                - publicKey
                type: object
              unlistedOrphans:
                description: |-
                  The claims of the orphans that strays has no room for, as digests of namespace/name: at
                  most 10,000. No empty volume is made for them.
                items:
                  type: string
                type: array
              version:
                description: The agent's release.
                type: string
              zpools:
                description: The zpools whose datasets are among those filesystems.
                items:
                  description: A ZFS pool. A volume needs room both in its dataset and here.
                  properties:
                    datasets:
                      description: The ids of its datasets in filesystems.
                      items:
                        type: string
                      type: array
                    name:
                      description: Its name.
                      type: string
                    usable:
                      description: >-
                        Free bytes, plus those that volumes in these datasets have written within their
                        promise.
                      maxLength: 32
                      type: string
                  required:
                  - datasets
                  - name
                  - usable
                  type: object
                type: array
            required:
            - observedGeneration
            - version
            type: object
        required:
        - spec
        title: PoolNode
        type: object
    served: true
    storage: true
    subresources:
      status: {}
