# Generated from api/ by `UPDATE_CHARTS=1 cargo test --workspace --lib chart_`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: clusters.cluster.karmada.io
spec:
  group: cluster.karmada.io
  names:
    categories:
    - lanyard
    kind: Cluster
    plural: clusters
    singular: cluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.kubernetesVersion
      name: Version
      type: string
    - jsonPath: .spec.syncMode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A member of the fleet. Its labels decide which selectors reach it. Deleting it
          takes it out of the fleet.
        properties:
          spec:
            description: How the cluster is attached to the hub.
            properties:
              id:
                description: The UID of the member's kube-system namespace.
                nullable: true
                type: string
              syncMode:
                description: Who opens the connection. Lanyard's members always pull.
                enum:
                - Pull
                - Push
                type: string
            required:
            - syncMode
            type: object
          status:
            description: What the agent last reported.
            nullable: true
            properties:
              conditions:
                description: >-
                  Ready is True while the agent reports a healthy member, and Unknown after 40 s
                  of silence.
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
              kubernetesVersion:
                description: The version of the member's API server.
                nullable: true
                type: string
              orphans:
                description: Objects that Lanyard applied and that no Work wants any more.
                nullable: true
                properties:
                  count:
                    description: How many there are.
                    format: uint
                    minimum: 0.0
                    type: integer
                  items:
                    description: The first 200.
                    items:
                      properties:
                        apiVersion:
                          description: The object's API group and version.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                        namespace:
                          description: The object's namespace; absent if it is cluster-scoped.
                          type: string
                        reason:
                          description: |-
                            Why it stayed: its Work vanished from the hub (WorkMissing), was made anew or went back a generation without it
                            (WorkReplaced), or went with its namespace or CRD (HubTornDown); or its kind holds data (HoldsData).
                          enum:
                          - WorkMissing
                          - WorkReplaced
                          - HubTornDown
                          - HoldsData
                          type: string
                        since:
                          description: When the agent noticed.
                          format: date-time
                          type: string
                        work:
                          description: The Work that last listed it.
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      - reason
                      - since
                      - work
                      type: object
                    type: array
                required:
                - count
                - items
                type: object
            type: object
        required:
        - spec
        title: Cluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
