# Generated from api/ by `UPDATE_CRDS=1 cargo test`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: localstoragepools.localpool.dev
spec:
  group: localpool.dev
  names:
    categories:
    - localpool
    kind: LocalStoragePool
    plural: localstoragepools
    shortNames:
    - pool
    - pools
    - lsp
    singular: localstoragepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.backend
      name: Backend
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: string
    - jsonPath: .status.capacity
      name: Capacity
      type: string
    - jsonPath: .status.allocated
      name: Allocated
      type: string
    - jsonPath: .status.free
      name: Free
      type: string
    - jsonPath: .status.used
      name: Used
      priority: 1
      type: string
    - jsonPath: .status.largest
      name: Largest
      priority: 1
      type: string
    - jsonPath: .status.volumes
      name: Volumes
      type: integer
    - jsonPath: .status.attention
      name: Attention
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A StorageClass of the same name, whose volumes come from the nodes' own disks.
        properties:
          spec:
            default: {}
            description: >-
              How the pool's volumes are made. NodePathConfigs say where. Every field has a
              default.
            properties:
              allowReadWriteMany:
                default: false
                description: >-
                  Serves claims that ask for ReadWriteMany. All pods of such a claim run on its
                  volume's node.
                type: boolean
              backend:
                default: Directory
                description: |-
                  What holds a volume. Directory has no size limit; Quota (XFS or ext4 project quotas), Btrfs
                  (subvolumes) and Image (a file on a loop device) enforce one. After a change, existing
                  volumes keep their backend until a VolumeMove that names the pool converts them.
                enum:
                - Directory
                - Quota
                - Btrfs
                - Image
                type: string
              defaultClass:
                default: false
                description: Makes the pool's class the cluster's default.
                type: boolean
              directory:
                default:
                  mode: "0777"
                description: Mode and owner of a new volume's root directory.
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
                    x-kubernetes-validations:
                    - message: write the mode in octal and in quotes, like "0770"
                      rule: type(self) == string && self.matches('^0?[0-7]{3,4}$')
                  uid:
                    description: The owning user. Root if unset.
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                type: object
              fsType:
                description: "The filesystem inside Image volumes: xfs if unset, or ext4."
                enum:
                - xfs
                - ext4
                type: string
              mountOptions:
                description: >-
                  Mount options for new volumes of the pool's own class, like noatime. Block
                  volumes get none.
                items:
                  maxLength: 256
                  minLength: 1
                  type: string
                maxItems: 32
                type: array
              overcommitPercent:
                default: 100
                description: "How much may be promised, as a percentage of what the disks hold: 100 to 10000."
                minimum: 0.0
                type: integer
                x-kubernetes-validations:
                - message: >-
                    overcommitPercent runs from 100 (none) to 10000; to hand out less, set reserved
                    or capacity on the path
                  rule: self >= 100 && self <= 10000
              reclaimPolicy:
                default: Delete
                description: |-
                  What happens to the data when a claim of the pool's own class is deleted. A change to Retain
                  reaches existing PVs; one to Delete never does.
                enum:
                - Delete
                - Retain
                type: string
              recovery:
                default:
                  stranded: Reschedule
                  strandedAfter: 15s
                description: What may be done for a claim whose pod cannot run on the claim's node.
                properties:
                  stranded:
                    default: Reschedule
                    description: |-
                      Reschedule creates a stranded claim again if its volume was never mounted, so that the
                      scheduler chooses afresh. Move does that too, and moves a volume that holds data to a node
                      where its pod fits. Report only says so.
                    enum:
                    - Reschedule
                    - Report
                    - Move
                    type: string
                  strandedAfter:
                    default: 15s
                    description: How long a claim is stranded before it is rescheduled or moved.
                    pattern: ^([0-9]{1,9}[smhd]){1,4}$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write a duration in whole s, m, h or d, like 0s, 15m, 1h30m or 7d
                      rule: type(self) == string && self.matches('^([0-9]+[smhd])+$')
                type: object
              resize:
                default:
                  restartPods: Owned
                description: When volumes grow by themselves, and what may be done to finish a resize.
                properties:
                  auto:
                    description: >-
                      Grows a volume that fills up, and leaves its claim's request as it is. Off
                      unless set.
                    properties:
                      limit:
                        description: The size at which a volume stops growing by itself, like 500Gi.
                        pattern: ^[0-9]{1,15}(\.[0-9]{1,6})?([KMGTPE]i|[kMGTPE])$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: limit must be above zero and have a unit, like 500Gi or 2Ti
                          rule: >-
                            type(self) == string &&
                            self.matches('^[0-9.]*[1-9][0-9.]*([KMGTPE]i|[kMGTPE])$')
                      step:
                        default: 25%
                        description: "How much is added: a share of the volume's size, or a size like 10Gi."
                        pattern: ^([1-9][0-9]{0,2}%|[0-9]{1,15}(\.[0-9]{1,6})?([KMGTPE]i|[kMGTPE]))$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: "step must be above zero and have a unit: a percentage like 25%, or a size like 10Gi"
                          rule: >-
                            type(self) == string &&
                            self.matches('^[0-9.]*[1-9][0-9.]*(%|[KMGTPE]i|[kMGTPE])$')
                      threshold:
                        default: 80%
                        description: "A volume grows when it is fuller than this: 10% to 99%."
                        pattern: ^[1-9][0-9]%$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: "threshold is how full a volume may be: write 10% to 99%, like 80%"
                          rule: type(self) == string && self.matches('^[1-9][0-9]%$')
                    required:
                    - limit
                    type: object
                  restartPods:
                    default: Owned
                    description: |-
                      Which pods may be evicted when a filesystem cannot grow while mounted. Owned: those that a
                      controller replaces. Any: bare pods too, which are saved and created again. Never a Job's pod.
                    enum:
                    - Never
                    - Owned
                    - Any
                    type: string
                type: object
              snapshots:
                default:
                  maxPause: 5s
                description: What a snapshot or a clone may do to the pods of its source.
                properties:
                  maxPause:
                    default: 5s
                    description: |-
                      How long the writers of a volume may be stopped. Past it they are resumed, and the copy is
                      tried again; after three tries it fails. A liveness probe can shorten it.
                    pattern: ^([0-9]{1,9}[smhd]){1,4}$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write a duration in whole s, m, h or d, like 0s, 15m, 1h30m or 7d
                      rule: type(self) == string && self.matches('^([0-9]+[smhd])+$')
                type: object
              trashRetention:
                default: 0s
                description: >-
                  How long a deleted volume can be brought back, like 12h or 7d. It counts
                  against room.
                pattern: ^([0-9]{1,9}[smhd]){1,4}$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: write a duration in whole s, m, h or d, like 0s, 15m, 1h30m or 7d
                  rule: type(self) == string && self.matches('^([0-9]+[smhd])+$')
              volumeType:
                default: csi
                description: |-
                  The kind of PV made when neither the claim nor its class chooses. csi volumes get a disk
                  check at each mount and their own statistics; local and hostPath ones mount without the agent.
                enum:
                - csi
                - local
                - hostPath
                type: string
            type: object
            x-kubernetes-validations:
            - message: "fsType applies to the Image backend only; remove it, or set backend: Image"
              rule: "!has(self.fsType) || self.backend == 'Image'"
            - message: "Image volumes are mounted by the agent; set volumeType: csi"
              rule: "!has(self.backend) || self.backend != 'Image' || self.volumeType == 'csi'"
            - message: >-
                Image volumes are preallocated and cannot be overcommitted; remove
                overcommitPercent
              rule: "!has(self.backend) || self.backend != 'Image' || self.overcommitPercent == 100"
            - message: "Kubernetes ignores mountOptions on hostPath volumes; set volumeType: csi or local"
              rule: "!has(self.mountOptions) || size(self.mountOptions) == 0 || self.volumeType != 'hostPath'"
          status:
            default:
              observedGeneration: -1
            description: What the pool holds and needs. Sizes are rounded down for reading.
            properties:
              allocated:
                description: The sizes of the pool's volumes, added up.
                type: string
              attention:
                description: What needs a person, in a few words.
                type: string
              capacity:
                description: Allocated and free together.
                type: string
              claims:
                additionalProperties:
                  format: uint32
                  minimum: 0.0
                  type: integer
                description: The number of claims in each state.
                type: object
              conditions:
                description: |-
                  Ready: some node can serve. Degraded: a node, path or claim needs a person. Reconciling and
                  Stalled follow kstatus.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              free:
                description: What can still be promised.
                type: string
              largest:
                description: The biggest claim that fits.
                type: string
              nodes:
                description: Nodes that serve, out of those that have a path in the pool.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              sizesEnforced:
                description: >-
                  Whether every volume is stopped at its size. False while the pool or one of
                  them is a Directory.
                type: boolean
              snapshots:
                description: The number of snapshots, and what they hold. Unset if there are none.
                type: string
              used:
                description: What the volumes take on the disks, as last measured.
                type: string
              volumes:
                description: The number of volumes, released ones included.
                minimum: 0.0
                type: integer
              volumesOfOtherBackends:
                description: How many of them have another backend than the pool has now.
                minimum: 0.0
                type: integer
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: LocalStoragePool
        type: object
        x-kubernetes-validations:
        - message: a pool's name is used as a label value; shorten it to 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
