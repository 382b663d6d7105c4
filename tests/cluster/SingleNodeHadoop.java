import java.io.FileOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** Runs a NameNode, a DataNode, a ResourceManager and a NodeManager, and writes their settings to conf/. */
public class SingleNodeHadoop {
  public static void main(String[] arguments) throws Exception {
    // The threads of the servers would keep the JVM alive after a failed start.
    Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    });
    var settings = new YarnConfiguration();
    settings.set("yarn.nodemanager.hostname", "127.0.0.1");
    settings.set("yarn.nodemanager.disk-health-checker.enable", "false");
    settings.set("yarn.minicluster.yarn.nodemanager.resource.memory-mb", "8192");
    settings.set("yarn.scheduler.capacity.root.queues", "default");
    settings.set("yarn.scheduler.capacity.root.default.capacity", "100");
    var hdfs = new MiniDFSCluster.Builder(settings, Path.of("hdfs").toAbsolutePath().toFile()).build();
    hdfs.waitActive();
    var yarn = new MiniYARNCluster("yarn", 1, 1, 1);
    yarn.init(settings);
    yarn.start();
    yarn.waitForNodeManagersToConnect(60_000);

    var clientSettings = new Configuration(false);
    clientSettings.set("fs.defaultFS", hdfs.getURI().toString());
    clientSettings.set("dfs.replication", "1");
    for (var key : new String[] {YarnConfiguration.RM_ADDRESS, YarnConfiguration.RM_SCHEDULER_ADDRESS}) {
      clientSettings.set(key, yarn.getConfig().get(key));
    }
    Files.createDirectory(Path.of("conf"));
    for (var name : new String[] {"conf/core-site.xml", "conf/yarn-site.xml"}) {
      try (var file = new FileOutputStream(name)) {
        clientSettings.writeXml(file);
      }
    }
    System.out.println("ready");
    Thread.currentThread().join();
  }
}
