{"format":"underpass-profile","version":1,"build_id":"0123456789abcdef","sha256":"18d0444b4951785eec041fdb82765decea8a898eb9076fc0ff03198c327f286f"}
[{"objects":["0123456789abcdef"],"offset":4110,"nr":110,"path_ns":null,"paths":[{"context":0,"stretches":[[0,4110,1],[0,4130,4],[0,4115,2],[0,4103,2]]}]}]
