image: busybox:1.37
# Shown above the entries. Changing it rolls the web tier.
title: Guestbook
replicas: 2
storage: 100Mi
backupSchedule: "0 3 * * *"
