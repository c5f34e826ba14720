# Votes on a snapshot with one pod for each GPU. Set the image, the claim and the three 16s, then:
#
#   kubectl apply -f job.yaml
#   ptxstep vote /shared/ballots --voters 16      # from anywhere that sees the volume, at any time
#
# It needs Kubernetes 1.29 or later.
apiVersion: batch/v1
kind: Job
metadata:
  name: ptxstep-vote
spec:
  completionMode: Indexed
  completions: 16
  parallelism: 16
  # A pod that fails ends no other, and one that hangs or is never scheduled is given up.
  backoffLimitPerIndex: 0
  activeDeadlineSeconds: 3600
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: vote
          image: IMAGE-THAT-HAS-PTXSTEP
          command: [ptxstep, vote, /shared/step.snap, --worker, --output=/shared/ballots]
          args: ["--host=$(NODE_NAME)", --voters=16, --repeat=20]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            limits:
              nvidia.com/gpu: 1
          volumeMounts:
            - name: shared
              mountPath: /shared
      volumes:
        - name: shared
          persistentVolumeClaim:
            claimName: CLAIM-THAT-IS-READ-WRITE-MANY
