"""The steps from messages to result rows. Nothing here touches the network, the disk or a clock."""
