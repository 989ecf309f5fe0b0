# Generated from api/ by `UPDATE_CRDS=1 cargo test`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- localstoragepools.yaml
- nodepathconfigs.yaml
- poolnodes.yaml
- poolvolumes.yaml
- volumemoves.yaml
- poolmoves.yaml
